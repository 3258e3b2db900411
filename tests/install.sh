#!/usr/bin/env bash
# Installs ccgpu in each way that users do, and runs the main job from outside the checkout.
# The git URL serves what is committed. Builds are unoptimised, so that they share the tests' dependencies.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$checkout/target} MATURIN_PEP517_ARGS="--profile dev"

main_job() { "$1/bin/ccgpu" init "$1/example" && "$1/bin/ccgpu" run "$1/example/config.toml" --fail-under 30%; }

cargo package --manifest-path "$checkout/Cargo.toml" --locked --no-verify --allow-dirty
cd "$scratch"
mkdir crate
tar -xzmf "$CARGO_TARGET_DIR"/package/ccgpu-*.crate -C crate --strip-components 1

cargo install --debug --locked --root from-crate --path crate
main_job from-crate
cargo install --debug --locked --root from-git --git "file://$checkout" ccgpu
main_job from-git

cp -r "$checkout/examples/standalone" crate/examples/
cp crate/Cargo.lock crate/examples/standalone/
cargo clippy --manifest-path crate/examples/standalone/Cargo.toml -- -D warnings
cargo run --manifest-path crate/examples/standalone/Cargo.toml

python3 -m pip wheel -q --no-deps --wheel-dir wheels "$checkout"
for source in wheels/*.whl "git+file://$checkout"; do
    python3 -m venv --clear venv
    venv/bin/pip install -q "$source"
    main_job venv
    venv/bin/python -c "import ccgpu; print(ccgpu.analyze('venv/example/representations.npy', 'venv/example/concepts.npy'))"
done
