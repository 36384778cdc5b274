#!/usr/bin/env bash
# Packs all that is needed to measure a Linux machine that has no network. There, unpack it and run ./run.sh.
# usage: bundle.sh OUT.tar.gz
set -euo pipefail
out=$(realpath "${1:?usage: bundle.sh OUT.tar.gz}")
cd "$(dirname "$0")"

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
bundle=$work/shadelate-bench
mkdir -p "$bundle"/{peers,wheels,loader}

cargo build --release --locked
strip -o "$bundle/shadelate" ../target/release/shadelate
cp compare.py generate.py vocabulary.py "$bundle"
cp peers/{common,translate}.py "$bundle/peers"
cp run_bundle.sh "$bundle/run.sh"
sed -n '2,4s/^# //p' run_bundle.sh >"$bundle/README"

# A machine that is set up for CUDA often lacks Vulkan's loader, and SentencePiece.
loader=$(PATH=$PATH:/sbin ldconfig -p | sed -n 's/.*libvulkan\.so\.1 (.*64.*) => //p' | sed -n 1p)
cp -L "${loader:?install the Vulkan loader, such as libvulkan1}" "$bundle/loader/libvulkan.so.1"
python3 -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet sentencepiece
"$work/venv/bin/python" -B "$bundle/vocabulary.py"
for version in 3.10 3.11 3.12 3.13; do
  "$work/venv/bin/pip" download --quiet --only-binary :all: --python-version $version --dest "$bundle/wheels" sentencepiece
done

tar -czf "$out" -C "$work" shadelate-bench
du -h "$out"
