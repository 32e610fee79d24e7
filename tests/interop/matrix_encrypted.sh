# shellcheck shell=bash
source tests/interop/matrix.sh
# For its Node.
# shellcheck disable=SC2119
use_openclaw
PATH=${NODE%/*}:$PATH use_npm matrix-js-sdk matrix-js-sdk@43.0.0 @matrix-org/matrix-sdk-crypto-wasm@18.9.0 matrix-encrypt-attachment@1.0.3
export MATRIX_APP=${cache:?}/matrix-js-sdk/matrix_app.mjs
cp tests/interop/matrix_app.mjs "$MATRIX_APP"
