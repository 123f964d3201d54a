#!/usr/bin/env bash
# licenses.bash LINKED FOLDER [ROOT]: gathers the licence of each Debian package that has code in
# the static command. LINKED is the linker's list of the files that it read. ROOT is the
# sysroot of a cross build, in which `./dev` has listed where each library came from.
set -euo pipefail
linked=$1 folder=$2 root=${3:+$(realpath "$3")}

rm -rf "$folder"
mkdir -p "$folder"
# uthash is only headers, so the linker does not know of it.
for file in $(grep -oE ' /[^ ]+\.a\b' "$linked" | xargs realpath | sort -u) /usr/include/uthash.h; do
    if [[ $root && $file == "$root"/* ]]; then
        origin=$(awk -v file="${file#"$root"}" '$1 == file { print $2, $3, $4, $5 }' "$root/static-libraries")
        cp "$root/usr/share/doc/${origin%%:*}/copyright" "$folder/${origin%%:*}"
        echo "$origin"
        continue
    elif [[ $file == */libunwind*.a ]]; then # may be unpacked rather than installed
        package=libunwind8
    else
        package=$(dpkg-query --search "$file" | cut -d: -f1)
    fi
    cp "/usr/share/doc/$package/copyright" "$folder/$package"
    dpkg-query --show -f '${Package}: from ${source:Package} ${source:Version}\n' "$package"
done | sort -u >"$folder/SOURCES"

# Debian's notices refer to the common licences rather than quote them.
grep -ohE '/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "$folder"/* | sort -u |
    xargs cp --dereference -t "$folder"
