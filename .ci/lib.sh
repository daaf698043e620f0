# Sourced by every step, which runs in the repository's root.
set -euo pipefail

ROOT=$PWD
export UV=$ROOT/.venv/bin/uv
PATH=$PATH:$ROOT/.tools/grpc/bin
export UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never
# The tests start hundreds of processes. Compile each module once, and only if it is used.
unset PYTHONDONTWRITEBYTECODE
export PIP_COMPILE=false
export SSA_TEST_NO_SKIPS=1

SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT

# apt_install PACKAGE...: installs those Debian packages that are missing.
apt_install() {
    local package missing=() sudo=()
    for package in "$@"; do
        dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}"
}

# python310: prints the path of the oldest Python that we support.
python310() {
    local candidate
    for candidate in python3.10 "$(pyenv root 2>/dev/null)"/versions/3.10*/bin/python \
        "$ROOT/.tools/python3.10/bin/python"; do
        # A pyenv shim is on PATH even when it cannot run.
        "$candidate" -c 'import sys; print(sys.executable)' 2>/dev/null && return
    done
    micromamba create --yes --quiet --prefix "$ROOT/.tools/python3.10" \
        --channel conda-forge python=3.10 >&2 && echo "$ROOT/.tools/python3.10/bin/python"
}

# run_main_job VENV: runs an ensemble as a new user would, away from the checkout.
run_main_job() {
    (cd "$SCRATCH" && "$1/bin/python" -I "$ROOT/.ci/main_job.py")
}
