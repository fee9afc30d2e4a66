#!/bin/bash
# Installs the packages that building and running need, with apt-get or dnf. With --tests, which needs Debian, also those
# for the linters and tests, Python tools under build/, and the guest's kernels. Uses sudo only to install packages.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(build-essential pkg-config python3 nvme-cli kmod
	libaio-dev libcjson-dev libcunit1-dev libdpdk-dev libgcrypt20-dev libisal-dev libssl-dev liburing-dev uuid-dev
	libibverbs-dev librdmacm-dev ibverbs-providers libmicrohttpd-dev librbd-dev libsystemd-dev)
[[ $(uname -m) != x86_64 ]] || packages+=(libipsec-mb-dev)
test_packages=(python3-venv clang clang-format clang-tidy libclang-rt-dev llvm shellcheck valgrind gdb
	qemu-system-x86 busybox-static cpio xz-utils iproute2 e2fsprogs xfsprogs fio openssl
	ceph-mon ceph-osd ceph-common curl git lintian systemd)

die() {
	echo "install-deps.sh: $*" >&2
	exit 1
}

as_root() {
	local sudo=()
	if ((EUID != 0)); then
		command -v sudo >/dev/null || die "run this as root, or install sudo"
		sudo=(sudo)
	fi
	"${sudo[@]}" "$@"
}

apt_get() {
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@"
}

install_rpms() {
	local package missing=() fedora_x86=()
	[[ ! $(rpm -E '%{?fedora}') || $(uname -m) != x86_64 ]] || fedora_x86=(intel-ipsec-mb-devel)
	for package in $(sed -n 's/^BuildRequires: *\([a-z][^ ]*\).*/\1/p' package/weft.spec.in) \
		python3 CUnit-devel nvme-cli kmod "${fedora_x86[@]}"; do
		rpm -q --quiet --whatprovides "$package" || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	echo "Installing ${missing[*]}"
	as_root dnf -qy install "${missing[@]}" ||
		die "dnf failed; RHEL and its kin need the CRB and EPEL repositories: see doc/systems.md"
}

install_packages() {
	local package missing=()
	command -v dpkg-query >/dev/null || die "this needs Debian; elsewhere, ./configure says what is missing"
	for package; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
	done
	((${#missing[@]})) || return 0
	echo "Installing ${missing[*]}"
	apt_get update
	apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# make_venv DIRECTORY REQUIREMENT...
make_venv() {
	local venv=$1 wanted=${*:2}
	[[ ! -f $venv/installed || $(<"$venv/installed") != "$wanted" ]] || return 0
	echo "Installing $wanted in $venv"
	/usr/bin/python3 -m venv --clear "$venv"
	"$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check "${@:2}"
	echo "$wanted" >"$venv/installed"
}

install_python_tools() {
	make_venv build/venv pytest==9.2.0 ruff==0.17.8 mypy==2.5.0 spdk==26.9 matplotlib==3.11.2 pytest-xdist==3.9.0 \
		cryptography==51.0.1
	make_venv build/venv-spdk-26.5 spdk==26.5
	# Modules are compiled when first used, and the guest could not keep the result.
	build/venv/bin/pytest --help >/dev/null
}

install_cinder() {
	local pins
	mapfile -t pins < <(grep -v '^#' test/openstack/requirements.txt)
	make_venv build/venv-cinder "${pins[@]}" pytest==9.2.0 >/dev/null
}

prepare_guest() {
	if ! test/vm/vm-run --prepare >/dev/null 2>&1; then
		apt_get update # the package lists may be absent, or name a kernel that the mirror has dropped
		test/vm/vm-run --prepare >/dev/null
	fi
	test/vm/build-siw
	test/vm/vm-run --debian 13 --prepare >/dev/null
}

# Installing its package would start a Prometheus server, so this only takes its two programs out of it.
unpack_prometheus() {
	! command -v prometheus >/dev/null && [[ ! -x build/prometheus/usr/bin/prometheus ]] || return 0
	echo "Unpacking Prometheus in build/prometheus"
	rm -rf build/prometheus
	mkdir -p build/prometheus
	(
		cd build/prometheus
		apt-get -qq download prometheus 2>/dev/null || { apt_get update && apt-get -qq download prometheus; }
		dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/{prometheus,promtool}
		rm prometheus_*.deb
	)
}

# Runs each argument as a command, and fails if any did once all have ended.
at_once() {
	local command pid pids=() status=0
	for command; do
		$command &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do
		wait "$pid" || status=$?
	done
	return "$status"
}

case $* in
'')
	if ! command -v apt-get >/dev/null && command -v dnf >/dev/null; then
		install_rpms
	else
		install_packages "${packages[@]}"
	fi
	;;
--tests)
	install_packages "${packages[@]}" "${test_packages[@]}"
	unpack_prometheus
	at_once install_python_tools install_cinder prepare_guest 'scripts/fetch-fio-source.sh build/fio'
	;;
*) die "usage: install-deps.sh [--tests]" ;;
esac
