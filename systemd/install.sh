#!/usr/bin/env bash
# Installs this checkout as ssa-daemon.service, or upgrades to it. Safe to run again.
#
#   sudo systemd/install.sh [OPTION...]
#
#   --user NAME           let this user call the daemon (default: whoever ran sudo); may be repeated
#   --cuda 11|12|13|none  which CuPy to install (default: the one for this JetPack or toolkit)
#   --python FILE         a Python of 3.10 or later, outside /home and /root
#   --allow-clock-cap     let the daemon cap the GPU's clock, once gpu_clock_cap is set
#   --uninstall           remove the service and its programs, but keep settings and state
#   --purge               remove those too, with every model and experiment
set -euo pipefail
umask 022

HERE=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
PREFIX=/opt/ssa
SERVICE=ssa-daemon.service
UNIT=/etc/systemd/system/$SERVICE
RULES=/etc/udev/rules.d/99-ssa-sensors.rules
SETTINGS=/etc/ssa/ssa.toml
COMMANDS=(ssa-daemon ssa-client ssa-bench)
# shellcheck source=systemd/platform.sh
source "$HERE/platform.sh"

action=install_service cuda='' python='' allow_clock_cap='' users=()

read_options() {
    while (($#)); do
        case $1 in
        --user) users+=("${2:?--user needs a name}") && shift ;;
        --cuda) cuda=${2:?--cuda needs a version} && shift ;;
        --python) python=${2:?--python needs a file} && shift ;;
        --allow-clock-cap) allow_clock_cap=yes ;;
        --uninstall) action=uninstall ;;
        --purge) action=purge ;;
        -h | --help) sed -n '2,/^set /s/^# \?//p' "${BASH_SOURCE[0]}" && exit ;;
        *) fail "there is no option $1; see --help" ;;
        esac
        shift
    done
    [[ $cuda =~ ^(|11|12|13|none)$ ]] || fail "--cuda takes 11, 12, 13 or none"
    ((${#users[@]})) || [[ ${SUDO_USER:-root} == root ]] || users=("$SUDO_USER")
    local user
    for user in "${users[@]}"; do
        id -- "$user" &>/dev/null || fail "there is no user $user"
    done
}

create_user() {
    local name
    getent group ssa >/dev/null || groupadd --system ssa
    id ssa &>/dev/null ||
        useradd --system --gid ssa --home-dir /var/lib/ssa --shell /usr/sbin/nologin ssa
    for name in video render; do
        if getent group $name >/dev/null; then usermod --append --groups $name ssa; fi
    done
    for name in "${users[@]}"; do
        usermod --append --groups ssa "$name"
    done
}

# An upgrade keeps the choices that were made by hand.
choose_platform() {
    local given=$cuda
    [[ $cuda || ! -f $PREFIX/cuda ]] || cuda=$(<$PREFIX/cuda)
    [[ $cuda ]] || cuda=$(detect_cuda)
    [[ $cuda == none ]] || require_nvrtc "$cuda"
    [[ -z $given ]] || echo "$given" >$PREFIX/cuda

    [[ $python || ! -x $PREFIX/current/bin/python ]] || python=$PREFIX/current/bin/python
    [[ $python ]] || python=$(choose_python $PREFIX)
    python=$(command -v "$python") || fail "--python names no program"
    is_recent_python "$python" || fail "$python is not Python 3.10 or later"
    python=$(realpath "$("$python" -c 'import sys; print(sys.executable)')")
    [[ ! $python =~ ^/(home|root)/ ]] || fail "the service cannot see $python in a home directory"
}

# Builds beside the running release. One that has the same content is used again.
build_release() {
    local wheel extra='' digest
    "$python" -m venv "$SCRATCH/venv"
    "$SCRATCH/venv/bin/pip" wheel --quiet --no-deps --wheel-dir "$SCRATCH" "$HERE/.."
    wheel=$(echo "$SCRATCH"/*.whl)
    digest=$({ cat "$wheel" "$HERE"/{open-sensors.sh,$SERVICE} && echo "$python $cuda"; } | sha256sum)
    release=$PREFIX/releases/${digest:0:12}
    [[ ! -f $release/$SERVICE ]] || return 0

    echo "Installing $(basename "$wheel") for $("$python" --version) and CUDA $cuda."
    [[ $cuda == none ]] || extra="[cuda$cuda]"
    "$python" -m venv --clear "$release"
    "$release/bin/pip" install --quiet --prefer-binary "$wheel$extra"
    [[ $cuda == none ]] || settle_cupy "$release" "$cuda" "$wheel"
    install -m 755 "$HERE/open-sensors.sh" "$release"
    install -m 644 "$HERE/$SERVICE" "$release" # last, as the sign of a whole release
}

activate() {
    ln -sfn "$1" $PREFIX/next && mv -T $PREFIX/next $PREFIX/current
    install -m 644 "$1/$SERVICE" $UNIT
    systemctl daemon-reload
}

install_service() {
    local previous name start=start
    install_system_packages
    mkdir -p $PREFIX/releases
    choose_platform
    create_user
    build_release
    [[ -e $SETTINGS ]] || install -D -m 644 "$HERE/ssa.toml" $SETTINGS
    (cd / && runuser -u ssa -- "$release/bin/ssa-daemon" --config $SETTINGS --check) ||
        fail "mend $SETTINGS, and run this again; the service was not changed"

    previous=$(readlink $PREFIX/current) || true
    [[ $previous == "$release" ]] || start=restart
    if [[ $allow_clock_cap || -f $UNIT.d/clock-cap.conf ]]; then
        cmp -s "$HERE/clock-cap.conf" $UNIT.d/clock-cap.conf || start=restart
        install -D -m 644 "$HERE/clock-cap.conf" $UNIT.d/clock-cap.conf
    fi
    install -D -m 644 "$HERE/99-ssa-sensors.rules" $RULES
    for name in "${COMMANDS[@]}"; do
        ln -sfn "$PREFIX/current/bin/$name" "/usr/local/bin/$name"
    done
    activate "$release"
    systemctl enable --quiet $SERVICE
    if ! systemctl $start $SERVICE; then
        journalctl --unit $SERVICE --lines 10 --no-pager --output cat >&2
        [[ $previous && $previous != "$release" ]] || fail "the daemon did not start"
        activate "$previous"
        systemctl restart $SERVICE || fail "neither the new release nor the previous one starts"
        fail "the new release did not start, so the previous one is running again"
    fi
    find $PREFIX/releases -mindepth 1 -maxdepth 1 ! -path "$release" -exec rm -r {} +

    (cd / && runuser -u ssa -- "$release/bin/ssa-daemon" doctor) || true
    check_backends $SERVICE "$cuda"
    echo "ssa-daemon is running. Try: ssa-client ensemble gene"
    ((${#users[@]} == 0)) || echo "New members of the group ssa (${users[*]}) must log in again."
}

remove_service() {
    local name
    [[ ! -e $UNIT ]] || systemctl disable --quiet --now $SERVICE
    for name in "${COMMANDS[@]}"; do
        [[ $(readlink "/usr/local/bin/$name") != $PREFIX/* ]] || rm "/usr/local/bin/$name"
    done
    rm -rf $UNIT $UNIT.d/clock-cap.conf $RULES $PREFIX /var/cache/ssa
    systemctl daemon-reload
    systemctl reset-failed $SERVICE 2>/dev/null || true
}

uninstall() {
    remove_service
    echo "Removed. /etc/ssa, /var/lib/ssa and the user ssa are kept; --purge removes them too."
}

purge() {
    remove_service
    rm -rf $UNIT.d /etc/ssa /var/lib/ssa
    if id ssa &>/dev/null; then userdel ssa; fi
    if getent group ssa >/dev/null; then groupdel ssa; fi
    echo "Removed, with settings and state."
}

read_options "$@"
((EUID == 0)) || fail "run this with sudo"
[[ -d /run/systemd/system ]] || fail "systemd is not running here; start ssa-daemon by hand instead"
exec 9>/run/ssa-install.lock
flock --nonblock 9 || fail "another install.sh is running"
SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_CACHE_DIR=1
$action
