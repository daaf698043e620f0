# Sourced by install.sh: what this machine has, and what it therefore needs.
# shellcheck shell=bash

fail() {
    echo "install.sh: $*" >&2
    exit 1
}

# Prints CUDA's major version, or "none".
detect_cuda() {
    local root=${SSA_ROOT:-} release
    if [[ -r $root/etc/nv_tegra_release ]]; then
        release=$(sed -n '1s/^# R\([0-9]*\) .*/\1/p' "$root/etc/nv_tegra_release")
        case $release in
        34 | 35) echo 11 ;;
        36) echo 12 ;;
        38 | 39) echo 13 ;;
        *) fail "L4T R$release is not JetPack 5, 6 or 7; choose with --cuda 11|12|13|none" ;;
        esac
    elif [[ -e $root/dev/nvidiactl ]]; then
        release=$(find "$root/usr/local/cuda/lib64/" -name 'libnvrtc.so.1[1-3]*' 2>/dev/null |
            sed -n '1s/.*\.so\.\(..\).*/\1/p')
        [[ $release ]] || fail "there is a GPU, but no CUDA 11 to 13 in /usr/local/cuda;" \
            "install the toolkit, or choose with --cuda 11|12|13|none"
        echo "$release"
    else
        echo none
    fi
}

# require_nvrtc MAJOR: kernels are compiled on this machine, by the toolkit's library.
require_nvrtc() {
    local root=${SSA_ROOT:-} remedy="install the CUDA $1 toolkit"
    compgen -G "$root/usr/local/cuda*/lib64/libnvrtc.so.$1*" >/dev/null && return
    [[ $("$root/sbin/ldconfig" -p 2>/dev/null) != *libnvrtc.so.$1* ]] || return 0
    # A board that was flashed from the command line has the driver alone.
    [[ ! -r $root/etc/nv_tegra_release ]] || remedy='run "sudo apt install nvidia-jetpack"'
    fail "there is no NVRTC of CUDA $1; $remedy, or do without the GPU with --cuda none"
}

# settle_cupy RELEASE MAJOR WHEEL: leaves a CuPy with which the service's user can run a kernel.
settle_cupy() {
    try_gpu "$1" && return
    if [[ $2 == 11 ]]; then
        # Later ones carry the runtime of CUDA 11.8, which JetPack 5's driver of 11.4 may refuse.
        echo "Trying CuPy 12.3, which uses the system's CUDA runtime."
        # With the wheel, so that all it needs is chosen to fit this CuPy's NumPy, which is below 2.
        "$1/bin/pip" install --quiet --prefer-binary "${3}[cuda11]" 'cupy-cuda11x==12.3.*' &&
            try_gpu "$1" && return
    fi
    fail "no kernel runs on the GPU, so the service was not changed;" \
        "mend that, or do without the GPU with --cuda none"
}

try_gpu() {
    printf 'Trying a kernel on the GPU: '
    (cd / && runuser -u ssa -- "$1/bin/python" -m ssa_daemon.trial cuda)
}

# check_backends SERVICE MAJOR: the running daemon, in its sandbox, must have those it should.
check_backends() {
    local status
    status=$(systemctl show "$1" --property StatusText --value)
    echo "ssa-daemon says: $status"
    [[ $status != *'backend is missing'* ]] && return
    if [[ $2 == none && $status == *'cuda backend is missing'* ]]; then
        echo 'To do without the GPU and its alert, set backend = "cpu" in /etc/ssa/ssa.toml.'
    else
        fail "the daemon is running, but not on every backend; \"journalctl -u $1\" says why"
    fi
}

is_recent_python() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null
}

# choose_python PREFIX: prints a Python of 3.10 or later, which it fetches if the system has none.
choose_python() {
    local root=${SSA_ROOT:-} python
    for python in "$root"/usr/{,local/}bin/python3{,.10,.11,.12,.13}; do
        is_recent_python "$python" && echo "$python" && return
    done
    # JetPack 5 has 3.8, which its own tools need, so ours is kept apart.
    compgen -G "$1/python/cpython-3.11.*/bin/python3" >/dev/null || fetch_python "$1" >&2 ||
        fail "this needs Python 3.10 or later, and none could be downloaded; name one with --python"
    compgen -G "$1/python/cpython-3.11.*/bin/python3" | tail -n 1
}

fetch_python() {
    echo "The system's Python is too old, so Python 3.11 goes into $1/python."
    "${SSA_ROOT:-}/usr/bin/python3" -m venv "$1/uv" &&
        "$1/uv/bin/python" -m pip install --quiet --upgrade pip &&
        "$1/uv/bin/python" -m pip install --quiet uv &&
        "$1/uv/bin/uv" python install --quiet --no-cache --no-bin --install-dir "$1/python" 3.11 &&
        rm -r "$1/uv"
}

install_system_packages() {
    local missing=()
    command -v c++ >/dev/null || missing+=(g++)
    /usr/bin/python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}."
    { apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq "${missing[@]}"; } ||
        fail "install ${missing[*]}, and run this again"
}
