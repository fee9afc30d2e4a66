#!/bin/bash
# Does `make install`. package.mk gives the places, and what the build has made, in the environment.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022
export PYTHONDONTWRITEBYTECODE=1

: "${DESTDIR?}" "${PREFIX?}" "${LIBDIR?}" "${UNITDIR?}" "${PROGRAMS?}" "${ENGINES?}" "${LIBRARY?}" "${LIBS?}"
for place in "$PREFIX" "$LIBDIR" "$UNITDIR"; do
	# These are written into the unit and weft.pc, which each have their own way to quote.
	[[ $place =~ ^/[[:alnum:]_./+~@-]*$ ]] ||
		{ echo "install: '$place' must be an absolute path without spaces or punctuation" >&2 && exit 1; }
done
read -ra programs <<<"$PROGRAMS"
read -ra engines <<<"$ENGINES"
bin=$DESTDIR$PREFIX/bin share=$DESTDIR$PREFIX/share lib=$DESTDIR$LIBDIR
version=$(scripts/version.sh)

# put MODE DIRECTORY FILE...
put() {
	install -D -m "$1" -t "$2" "${@:3}"
}

# write FILE COMMAND...
write() {
	mkdir -p "${1%/*}"
	"${@:2}" >"$1"
}

fill_in() {
	sed -e "s|@PREFIX@|$PREFIX|g; s|@LIBDIR@|$LIBDIR|g; s|@LIBS@|$LIBS|g; s|@VERSION@|${version%% *}|g" "$1"
}

# put_tree DIRECTORY SOURCE [FIND-TEST...]
put_tree() {
	mkdir -p "$1"
	find "$2" -type f -not -path '*/__pycache__/*' "${@:3}" -printf '%P\0' |
		tar -C "$2" --null -T - -c --mode=u+w,go=rX | tar -C "$1" -x --no-same-owner
}

install_programs() {
	put 755 "$bin" "${programs[@]}"
	put 755 "$share/weft" scripts/{rpc.py,rpc_http_proxy.py,setup.sh}
	put_tree "$share/weft/weft_rpc" scripts/weft_rpc -name '*.py' -not -name 'emit_*'
	put 644 "$share/weft/schema" lib/mgmt/schema/*.json
	write "$share/weft/version" echo "$version"
	ln -sfr "$share/weft/rpc.py" "$bin/weft-rpc"
	ln -sfr "$share/weft/rpc_http_proxy.py" "$bin/weft-rpc-http-proxy"
	ln -sfr "$share/weft/setup.sh" "$bin/weft-setup"
	((${#engines[@]} == 0)) || put 644 "$lib/weft" "${engines[@]}"
}

install_library() {
	put_tree "$DESTDIR$PREFIX/include/weft" include/weft -name '*.h'
	put 644 "$lib" "$LIBRARY"
	write "$lib/pkgconfig/weft.pc" fill_in package/weft.pc.in
}

install_service() {
	write "$DESTDIR$UNITDIR/weft.service" fill_in package/weft.service.in
	put 755 "$share/weft" package/service
	put 644 "$DESTDIR$PREFIX/lib/tmpfiles.d" package/tmpfiles.d/weft.conf
}

install_help() {
	local name
	put_tree "$share/doc/weft/doc" doc
	put_tree "$share/doc/weft/examples" examples
	put 644 "$share/doc/weft" README.md CHANGELOG.md
	package/installed_names.py "$PREFIX" "$LIBDIR" "$share/doc/weft" "$share/weft/schema"
	PYTHONPATH=scripts package/manuals.py "$share/man" "$version" "$(scripts/version.sh time)" \
		"${programs[@]}" "$bin/weft-setup"
	write "$share/bash-completion/completions/weft-rpc" scripts/rpc.py --bash-completion
	# bash-completion's _longopt reads a program's --help.
	for name in "${programs[@]##*/}" weft-rpc-http-proxy weft-setup; do
		write "$share/bash-completion/completions/$name" echo "complete -o default -F _longopt $name"
	done
}

install_programs
install_library
install_service
install_help
put 644 "$share/doc/weft" LICENSE
