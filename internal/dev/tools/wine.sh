#!/usr/bin/env bash
# wine.sh FOLDER
# Unpacks Debian 13's Wine into FOLDER, on any Debian for x86-64. It runs as FOLDER/usr/lib/wine/wine64.
#
# Debian 12's own Wine lacks bcryptprimitives.dll, without which no Go program starts. The later one
# needs a later C library, which is unpacked beside it, so that the system keeps its own.
set -euo pipefail

readonly SUITE=trixie
readonly PACKAGES=(wine wine64 libwine libz-mingw-w64 libunwind8 libc6)

folder=$(realpath --canonicalize-missing "${1:?usage: wine.sh FOLDER}")
stamp="$folder $SUITE ${PACKAGES[*]}"
[[ -f $folder.stamp && $(<"$folder.stamp") == "$stamp" ]] && exit

"$(dirname "${BASH_SOURCE[0]}")/debian.sh" patchelf patchelf
# shellcheck disable=SC2016 # apt expands it
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
if [[ -z $mirror ]]; then
	echo "wine.sh: apt knows no mirror of Debian; on Debian, run apt-get update and try again" >&2
	exit 1
fi

echo "wine.sh: unpacking Wine from Debian $SUITE" >&2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
mkdir -p "$work/lists/partial" "$work/cache" "$folder"
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $SUITE main" >"$work/sources.list"
apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/dev/null
	-o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache")
"${apt[@]}" update >&2
(cd "$work" && "${apt[@]}" download "${PACKAGES[@]/%//$SUITE}" >&2)
for package in "$work"/*.deb; do
	dpkg-deb --extract "$package" "$folder"
done

cd "$folder/usr"
libraries=$PWD/lib/x86_64-linux-gnu
for program in lib/wine/wine64 lib/wine/wineserver64; do
	patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" --force-rpath --set-rpath "$libraries" "$program"
done
# Debian's wrapper, and its place for the code pages, assume that Wine is installed in /usr.
ln -sf wineserver64 lib/wine/wineserver
ln -sfn . share/wine/wine
# Installing would also copy zlib among Wine's own libraries, with the mark that they have at byte 64.
zlib=$libraries/wine/x86_64-windows/zlib1.dll
cp x86_64-w64-mingw32/lib/zlib1.dll "$zlib"
printf 'Wine builtin DLL' | dd of="$zlib" bs=32 seek=2 iflag=fullblock conv=sync,notrunc status=none
echo "$stamp" >"$folder.stamp"
