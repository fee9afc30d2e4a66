#!/bin/bash
# Unpacks and configures the source of the installed Debian fio in DIRECTORY/source, for ./configure --with-fio.
# Needs no root, and leaves the machine's own apt configuration alone.
set -euo pipefail

die() {
	echo "fetch-fio-source.sh: $*" >&2
	exit 1
}

(($# == 1)) || die "usage: fetch-fio-source.sh DIRECTORY"
version=$(dpkg-query -Wf '${source:Version}' fio 2>/dev/null) || version=
[[ $version ]] || die "fio is not installed: apt-get install fio"
mkdir -p "$1"
cd "$1"
[[ ! -f fetched || $(<fetched) != "$version" ]] || exit 0
echo "Fetching the source of fio $version into $1/source"
rm -rf fetched apt source
mkdir -p apt/{sources,lists/partial,cache,download}

# The machine's sources, in either format, as sources of source.
sources_file='' sources_directory=''
eval "$(apt-config shell sources_file Dir::Etc::SourceList/f sources_directory Dir::Etc::SourceParts/d)"
for file in "$sources_file" "$sources_directory"*.{list,sources}; do
	[[ ! -r $file ]] ||
		sed -E 's/^\s*deb\s/deb-src /; s/^Types:.*/Types: deb-src/I' "$file" >"apt/sources/${file##*/}"
done
apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$PWD/apt/sources"
	-o "Dir::State::Lists=$PWD/apt/lists" -o "Dir::Cache=$PWD/apt/cache")

"${apt[@]}" update || echo "Some of apt's sources could not be read: trying the others" >&2
(cd apt/download && "${apt[@]}" source --download-only "fio=$version" >/dev/null) ||
	die "apt's sources do not have that version: apt-get update && apt-get install fio"
dpkg-source --no-copy -x apt/download/*.dsc source >/dev/null 2>&1 || die "cannot unpack it: apt-get install dpkg-dev"

# Its headers need the config-host.h that this writes.
(cd source && ./configure --disable-native >/dev/null)
rm -rf apt
echo "$version" >fetched
