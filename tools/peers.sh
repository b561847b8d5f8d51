#!/usr/bin/env bash
# Sourced by the tools that run PyTorch or JAX.

# Prints the path of a Python that has PyTorch, JAX, NumPy and safetensors: $PEERS_PYTHON, or else that of a
# conda-forge environment, which micromamba makes in the user's cache folder the first time.
peers_python() {
  if [[ -n ${PEERS_PYTHON:-} ]]; then
    if ! "$PEERS_PYTHON" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))'; then
      echo "PEERS_PYTHON is $PEERS_PYTHON, which is not a Python that has torch." >&2
      return 1
    fi
    echo "$PEERS_PYTHON"
    return
  fi
  local folder=${XDG_CACHE_HOME:-$HOME/.cache}/tapegrad/peers
  if [[ ! -e $folder/complete ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "This needs PyTorch. Install micromamba, or set PEERS_PYTHON to a Python that has torch." >&2
      return 1
    fi
    echo "Installing PyTorch and JAX from conda-forge in $folder" >&2
    rm -rf "$folder" # what an interrupted installation left
    micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
      python=3.12 pytorch-cpu jax 'jaxlib=*=cpu*' numpy safetensors >&2 || return
    touch "$folder/complete"
  fi
  echo "$folder/bin/python"
}
