#!/usr/bin/env bash
# Measures this machine's GPU, with no network. It writes report.md in three minutes. If Python has PyTorch and
# transformers, it then writes peers.md in up to seven more. CTranslate2 joins in if it is installed.
# usage: run.sh [FOLDER FOR THE RESULTS [OPTION OF `shadelate bench`, such as --device cpu...]]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
out=${1:-.}
mkdir -p "$out"

PATH=$PATH:/sbin ldconfig -p | grep 'libvulkan\.so\.1' >/dev/null ||
  export LD_LIBRARY_PATH=$here/loader${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
"$here/shadelate" bench --report "$out/report.md" "${@:2}"

if ! python3 -c 'import torch, transformers' 2>/dev/null; then
  echo "The peers are left out, since python3 lacks torch or transformers." >&2
  exit
fi
echo "Comparing with the peers, for up to seven minutes." >&2
export HF_HUB_OFFLINE=1 PYTHONPATH=$here/packages${PYTHONPATH:+:$PYTHONPATH}
python3 -c 'import sentencepiece' 2>/dev/null ||
  python3 -m pip install --quiet --no-index --find-links "$here/wheels" --target "$here/packages" sentencepiece
python3 "$here/compare.py" --generated --no-check --minutes 6.5 --shadelate "$here/shadelate" | tee "$out/peers.md"
