# docs/testing.md describes these targets and what they install.

.PHONY: build test lint synth check-transport

build:
	scripts/install build
	cargo build --locked --release --workspace

test: lint synth
	python3 -m unittest discover --start-directory scripts/synth
	scripts/isolated cargo test --locked --workspace

lint:
	scripts/install test
	cargo fetch --locked
	scripts/isolated scripts/lint

synth:
	scripts/install eda
	python3 scripts/synth

check-transport:
	scripts/install build
	VERVE_DEEP=1 cargo test --locked --release -p verve-model --test transport -- --nocapture
