#!/usr/bin/env bash
# Sourced, after setup.sh, by the tools that run PyTorch or JAX.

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
  need_conda peers python=3.12 pytorch-cpu jax 'jaxlib=*=cpu*' numpy safetensors || return
  echo "$CACHE/peers/bin/python"
}
