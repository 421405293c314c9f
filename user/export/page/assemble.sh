#!/bin/bash
# Prints page.html with its style and scripts inside it. The page's content security policy admits those two
# by their digests, and nothing else.
set -euo pipefail
cd "$(dirname "$0")"
scripts=(profile.js boxes.js flame.js table.js comparison.js page.js)

# An element's text begins with the line break after its tag.
digest() {
    { echo; cat "$@"; } | sha256sum | head -c 64 | tr a-f A-F | basenc --base16 --decode | base64
}

style_digest=$(digest page.css)
script_digest=$(digest "${scripts[@]}")
sed -e "s|@STYLE_DIGEST@|$style_digest|" -e "s|@SCRIPT_DIGEST@|$script_digest|" \
    -e '/^@STYLE@$/r page.css' "${scripts[@]/#/--expression=/^@SCRIPT@$/r }" -e '/^@\(STYLE\|SCRIPT\)@$/d' page.html
