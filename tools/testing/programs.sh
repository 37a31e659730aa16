# Read by `tools/test --all`. Puts the programs and the model that slow tests need in a cache outside the project,
# and tells the tests where they are. Without micromamba or npm, the tests that need their packages skip.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/hicode-tests
mkdir -p "$cache"
export PATH="$PATH:$cache/llama/bin:$cache/actionlint/bin:$cache/srt/node_modules/.bin" TINY_GGUF="$cache/tiny.gguf"

if command -v micromamba >/dev/null; then
  command -v llama-server >/dev/null || micromamba create -y -q -p "$cache/llama" -c conda-forge 'llama.cpp=*=cpu*'
  command -v actionlint >/dev/null || micromamba create -y -q -p "$cache/actionlint" -c conda-forge actionlint

  # Harbor needs a newer Python than hicode does, so it has an environment of its own.
  export HARBOR_PREFIX="$cache/harbor"
  [ -x "$HARBOR_PREFIX/bin/python" ] || micromamba create -y -q -p "$HARBOR_PREFIX" -c conda-forge python=3.12 pip
  .venv/bin/uv pip install --quiet --cache-dir "$HARBOR_PREFIX/uv-cache" --python "$HARBOR_PREFIX/bin/python" \
    --constraints tests/harbor/pins.txt --editable '.[harbor]' "$(grep '^uv==' tests/pins.txt)"
fi

if command -v npm >/dev/null && ! cmp -s tests/check/node/package.json "$cache/node/installed.json"; then
  mkdir -p "$cache/node"
  cp tests/check/node/package.json "$cache/node/"
  npm install --prefix "$cache/node" --no-package-lock --no-audit --no-fund --ignore-scripts --silent
  cp tests/check/node/package.json "$cache/node/installed.json"
fi

srt_version=0.0.78
if command -v npm >/dev/null && [ ! -f "$cache/srt/installed-$srt_version" ]; then
  rm -rf "$cache/srt"
  npm install --prefix "$cache/srt" --no-package-lock --no-audit --no-fund --ignore-scripts --silent \
    "@anthropic-ai/sandbox-runtime@$srt_version"
  touch "$cache/srt/installed-$srt_version"
fi

if [ ! -f "$TINY_GGUF" ]; then
  .venv/bin/python -m tools.testing.tiny_model "$TINY_GGUF.part"
  mv "$TINY_GGUF.part" "$TINY_GGUF"
fi
