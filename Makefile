PREFIX ?= /usr/local
TARGET ?= $(shell rustc -vV | sed -n 's/^host: //p')
DIST := target/dist
BUILT := target/$(TARGET)/dist
EXAMPLES := $(basename $(notdir $(wildcard docs/examples/*.rs)))
# The servers that bidloop is timed against are workspaces of their own, so their dependencies are not ours.
PEERS := tests/bench/yardstick/peers tests/bench/tarpc
IAB_LIBRARIES := @iabtechlabtcf/core@1.5.22 @iabgpp/cmpapi@3.2.0
ENGINE_DEPENDENCIES := crossbeam-queue httparse libc mio slab

# With an explicit --target, the flag spares build scripts and macros, which cannot be static.
STATIC := CARGO_TARGET_DIR=target RUSTFLAGS="$(RUSTFLAGS) -C target-feature=+crt-static" cargo
DIST_FLAGS := --locked --all-features --profile dist --target $(TARGET)

.PHONY: all binary run test-core test-instructions test lint bench fuzz consent soak players install clean help
.NOTPARALLEL:

all: binary ## Build the static binary and the examples into target/dist
	$(STATIC) build $(DIST_FLAGS) --examples
	install -D -t $(DIST)/examples $(addprefix $(BUILT)/examples/,$(EXAMPLES))

binary:
	$(STATIC) build $(DIST_FLAGS) --bin bidloop
	install -D -t $(DIST) $(BUILT)/bidloop

run: binary ## Write the starter files if they are missing, and serve (ARGS adds flags)
	@.ci/need any-redis
	$(DIST)/bidloop init
	$(DIST)/bidloop serve $(ARGS)

test-core: ## Test the build with five dependencies, against Redis alone
	@.ci/need redis-server
	cargo build --locked --no-default-features --examples
	cargo test --locked --no-default-features --no-fail-fast --lib --test loom --test engine --test redis

test-instructions: binary ## Count the instructions that the static binary takes for a request, and fail if they have grown
	@.ci/need redis-server valgrind python3
	$(STATIC) build $(DIST_FLAGS) --example kv
	install -D -t $(DIST)/examples $(BUILT)/examples/kv
	python3 -B tests/bench/yardstick/instructions.py --dist $(DIST)

test: test-core test-instructions ## Run every test, against a real Redis, PostgreSQL and browser
	@.ci/need redis-server postgresql pgbouncer sqlite3 chromium chromium-driver prometheus nginx systemd curl openssl git strace util-linux bsdutils
	cargo test --locked --all-features --no-fail-fast

lint: ## Check formatting, lints, rustdoc, the scripts and the engine's five dependencies
	@.ci/need shellcheck flake8 mypy lua-check node-typescript
	cargo fmt --check
	cargo clippy --locked --all-features --all-targets -- -D warnings
	for features in '' rpc store bidder postgres tls; do \
	  cargo clippy --locked --no-default-features --features "$$features" --lib --examples -- -D warnings || exit; done
	test "$$(cargo tree --locked --no-default-features --edges normal --depth 1 --prefix none \
	  | sed '1d; s/ .*//' | xargs)" = "$(ENGINE_DEPENDENCIES)"
	RUSTDOCFLAGS='-D warnings' cargo doc --locked --all-features --no-deps
	for peer in $(PEERS); do cargo fmt --check --manifest-path $$peer/Cargo.toml && \
	  cargo clippy --manifest-path $$peer/Cargo.toml --target-dir target/peers -- -D warnings || exit; done
	shellcheck .ci/run .ci/need
	flake8 --max-line-length 130 tests/bench/yardstick
	mypy --disallow-untyped-defs --cache-dir target/mypy tests/bench/yardstick
	luacheck --quiet src tests
	tsc -p src/app/status/page/jsconfig.json
	tsc --noEmit --allowJs --checkJs --strict --target es2022 --module es2022 tests/auction/consent/generate.mjs
	tsc -p tests/app/players/jsconfig.json

bench: all ## Time every interface beside its peers (BENCH=NAME runs one file of tests/bench)
	@.ci/need redis-server postgresql wrk python3
	$(if $(BENCH),,python3 tests/bench/yardstick/run.py --dist $(DIST))
	$(STATIC) bench $(DIST_FLAGS) --bench '$(or $(BENCH),*)'

fuzz: ## Run the parsers' mutation tests and the simulation of money at length, optimised (SEED=N varies them)
	@.ci/need redis-server
	BIDLOOP_FUZZ_ROUNDS=1000000 BIDLOOP_FUZZ_SEED=$(or $(SEED),2) cargo test --locked --all-features --profile checked --no-fail-fast hostile

consent: ## Check the consent readers against IAB's libraries on 30,000 fresh strings (SEED=N varies them)
	@.ci/need npm
	install -D -t target/consent tests/auction/consent/generate.mjs
	npm install --prefix target/consent --no-audit --no-fund --ignore-scripts $(IAB_LIBRARIES)
	node target/consent/generate.mjs $(or $(SEED),2) 30000 > target/consent/cases.jsonl
	BIDLOOP_CONSENT_CASES=target/consent/cases.jsonl cargo test --locked --all-features --test auction consent

soak: ## Run minutes of traffic on two instances while Redis, PostgreSQL, an instance and a disk fail
	@.ci/need redis-server postgresql
	BIDLOOP_SOAK_SECONDS=180 cargo test --locked --all-features --profile checked --test soak -- --nocapture

players: ## Hand bids to Prebid.js and a VAST client in Chromium; it fetches both from npm
	@.ci/need redis-server chromium chromium-driver npm
	cd tests/app/players && npm ci && npm run bundle
	cargo test --locked --all-features --test app players -- --ignored

install: binary ## Copy the binary to DESTDIR/PREFIX/bin
	install -D -t "$(DESTDIR)$(PREFIX)/bin" $(DIST)/bidloop

clean: ## Delete everything that was built
	cargo clean

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' $(firstword $(MAKEFILE_LIST))
