# Every Go module in the repository. The matrix is run on its own, last, for its table.
MATRIX := conformance/matrix
MODULES := $(sort $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path '*/.*' -not -path '*/node_modules/*')))
# The matrix and the benchmarks link further SQLite engines, which are built once only, without -race.
# The root module runs the same suite, and the benchmarks' harness, with it.
RACE_MODULES := $(filter-out ./$(MATRIX) ./bench,$(MODULES))
# Packages with code that only a browser build compiles.
BROWSER_PACKAGES := $(sort $(dir $(shell grep -rlE --include='*.go' '^//go:build js' .) $(shell find . -name '*_js.go' -o -name '*_js_test.go')))

# make lint runs go vet, which would otherwise work through the SQLite engines once more.
GOTEST := go test -vet=off -timeout 45m

# The SQLite engines are C or machine-translated C. Optimising the one and instrumenting the other
# would add minutes to every first build, and show nothing about Daybook. Nor does anyone debug them.
CHECKS := quick test test-packages test-matrix lint precompile
$(CHECKS): export CGO_CFLAGS := -O0
$(CHECKS): export GOFLAGS := $(GOFLAGS) '-gcflags=github.com/ncruces/go-sqlite3-wasm/...=-race=false -dwarf=false'
# On those engines, the compiler and the linters would spend much of their time collecting garbage.
lint precompile: export GOGC := 400
lint precompile: export GOMEMLIMIT := 4GiB

.PHONY: $(CHECKS) soak soak-trials fuzz bench cluster

test: test-packages test-matrix

# The packages that need no service. With -short, their few tests that start one are skipped.
QUICK_PACKAGES := ./core/... ./driver/... ./dialect/sqlite ./cmd/... ./docs ./examples/quickstart ./examples/commit ./examples/consumer
# The suite's other runs on SQLite, and the tests that start many processes or measure.
SLOW_TESTS := ConformanceOnFile|ConformanceAnsweringAsD1|Processes|TestKilled|TestBench

quick:
	go test -short -skip '$(SLOW_TESTS)' $(QUICK_PACKAGES)

test-packages:
	@set -e; for module in $(RACE_MODULES); do (set -x; cd $$module; $(GOTEST) -race ./...); done
	cd bench && $(GOTEST) ./...

# With no package named, go test shows the output of a run that passes.
# A row spends much of its time waiting, so even two cores can serve four.
test-matrix:
	cd $(MATRIX) && $(GOTEST) -parallel 4 $(MATRIX_FLAGS)

# The modules are linted as one workspace. Each run analyzes every dependency anew, which takes minutes.
lint:
	@set -e; folder=$$(mktemp -d); trap 'rm -r "$$folder"' EXIT; export GOWORK="$$folder/go.work"; set -x; \
	go work init $(abspath $(MODULES)); \
	golangci-lint run $(addsuffix /...,$(MODULES))
	GOOS=js GOARCH=wasm golangci-lint run $(filter-out ./$(MATRIX)/%,$(BROWSER_PACKAGES))
	actionlint

# What takes longest to compile, for CI to start on while it installs its services.
precompile:
	go build -race ./dialect/sqlite
	cd $(MATRIX) && $(GOTEST) -c -o /dev/null
	GOOS=js GOARCH=wasm go build ./dialect/indexeddb

# Fuzzing follows the trials even if one has failed.
soak:
	$(MAKE) -k -j1 soak-trials fuzz

soak-trials:
	go test ./conformance -run '^TestSoak' -v -timeout 0 -soak $(ARGS)

# Every fuzz target of every module, as FOLDER:NAME. Go fuzzes one at a time.
FUZZ_TARGETS = $(shell grep -rE --include='*_test.go' --exclude-dir='.?*' --exclude-dir=node_modules --exclude-dir=testdata '^func Fuzz' . | sed -E 's|/[^/]*:func (Fuzz[[:alnum:]_]*).*|:\1|' | sort)
FUZZ_TIME := 1m

fuzz:
	@failed=; for target in $(FUZZ_TARGETS); do \
		(set -x; go -C $${target%:*} test -run '^$$' -fuzz "^$${target#*:}$$" -fuzztime $(FUZZ_TIME)) || failed="$$failed $$target"; \
	done; \
	test -z "$$failed" || { echo "failed:$$failed"; exit 1; }

bench:
	cd bench && go run . $(ARGS)

cluster:
	@go run ./internal/testrig/clustertest/serve
