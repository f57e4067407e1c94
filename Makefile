# docs/testing.md describes these targets and what they install.

.PHONY: build test lint

build:
	scripts/install build
	cargo build --locked --release --workspace

test: lint
	scripts/isolated cargo test --locked --workspace

lint:
	scripts/install test
	cargo fetch --locked
	scripts/isolated scripts/lint
