#!/bin/bash
# Says which source this is: as text, as a C header, as a Debian version, or by the time of its commit.
set -euo pipefail
cd "$(dirname "$0")/.."

release=$(sed -n 's/^#define WEFT_VERSION "\(.*\)"$/\1/p' include/weft/version.h)
commit='' time='' refs='' dirty='' origin='commit unknown'

# Sources are found by name, so one that git does not know changes the build too.
changes() {
	git --no-optional-locks status --porcelain --untracked-files=no
	git ls-files --others --exclude-standard app include lib package scripts
}

# The test for .git keeps a tarball that is unpacked in another repository from taking that one's commit.
if [[ -e .git ]] && head=$(git log -1 --no-show-signature --decorate=short --format='%H %ct %D' 2>/dev/null); then
	read -r commit time refs <<<"$head"
	[[ -z $(changes) ]] || dirty=yes
	origin="commit ${commit:0:12}${dirty:+, dirty}"
elif [[ $(<package/archived-commit) != \$* ]]; then
	read -r commit time refs <package/archived-commit
	origin="archive of commit ${commit:0:12}"
fi

suffix=-dev
[[ $dirty || ", $refs," != *", tag: v$release,"* ]] || suffix=''
text="$release$suffix ($origin)"
time=${SOURCE_DATE_EPOCH:-${time:-$(date +%s)}}

case ${1-text} in
text) echo "$text" ;;
header) printf '#define BUILD_%s "%s"\n' VERSION "$text" SUFFIX "$suffix" COMMIT "${commit:0:12}" ;;
debian) echo "$release${suffix:+~dev$(date -ud "@$time" +%Y%m%d.%H%M%S)${commit:++g${commit:0:12}}${dirty:+.dirty}}" ;;
time) echo "$time" ;;
*) echo "usage: version.sh [text|header|debian|time]" >&2 && exit 2 ;;
esac
