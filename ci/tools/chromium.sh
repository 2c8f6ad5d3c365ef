#!/usr/bin/env bash
# Installs Debian's Chromium for the tests of report.html, unless one is on PATH.
set -euo pipefail

type -P chromium >/dev/null && exit
if ! type -P apt-get >/dev/null; then
	echo "chromium.sh: put chromium on PATH; there is no apt-get to install it with" >&2
	exit 1
fi

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
((EUID == 0)) || apt=(sudo "${apt[@]}")
echo "chromium.sh: installing chromium" >&2
"${apt[@]}" update >&2
"${apt[@]}" install --yes --no-install-recommends chromium fonts-liberation >&2
