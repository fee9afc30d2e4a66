#!/bin/bash
# Installs what is needed, builds, and leaves a target running that serves a RAM disk on loopback.
set -euo pipefail
cd "$(dirname "$0")/.."

nqn=nqn.2016-06.io.spdk:cnode1 address=127.0.0.1 port=4420 size_mib=256
log=$PWD/build/quickstart.log

die() {
	echo "quickstart.sh: $*" >&2
	exit 1
}

# The log, not the socket, says when the target is up: the socket might be another target's.
wait_for_target() {
	until grep -q 'is running' "$log"; do
		kill -0 "$pid" 2>/dev/null || die "the target did not start:"$'\n'"$(<"$log")"
		sleep 0.1
	done
}

(($# == 0)) || die "takes no arguments; see doc/getting-started.md for other set-ups"
scripts/install-deps.sh
[[ -f build/config.mk ]] || ./configure
make

# Unlinked rather than emptied, in case an earlier target is still writing to it.
rm -f "$log"
touch "$log"
nohup build/bin/nvmf_tgt </dev/null >>"$log" 2>&1 &
pid=$!
trap 'kill "$pid" 2>/dev/null || :' EXIT
wait_for_target
scripts/rpc.py nvmf_create_transport -t TCP
scripts/rpc.py bdev_malloc_create -b Malloc0 "$size_mib" 4096 >/dev/null
scripts/rpc.py nvmf_create_subsystem "$nqn" -a -s WEFT0001
scripts/rpc.py nvmf_subsystem_add_ns "$nqn" Malloc0 >/dev/null
scripts/rpc.py nvmf_subsystem_add_listener "$nqn" -t tcp -a "$address" -s "$port"
trap - EXIT

sudo=''
((EUID == 0)) || sudo='sudo '
cat <<END

A $size_mib MiB RAM disk is being served; the log is $log. To use it:

  ${sudo}modprobe nvme-tcp
  ${sudo}nvme connect -t tcp -a $address -s $port -n $nqn

To stop:

  ${sudo}nvme disconnect -n $nqn
  kill $pid
END
