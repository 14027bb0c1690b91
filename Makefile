# `make` lists the targets. Each sets up what it needs, or says what to install.

PYTHON ?= python3
VENV ?= .venv
# Many tests wait for servers and timers, so two cores have room for more than two.
WORKERS ?= 4
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints constraints.txt
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/streamgom
KERNELS := $(shell find streamgom -name '*.pyx' -o -name '*.px[di]' -o -name '*.h')

# uv installs no bytecode. With this set, as in many images, every process would compile its imports.
unexport PYTHONDONTWRITEBYTECODE

# $(call need,PROGRAM,WHAT TO INSTALL)
need = @command -v $(1) >/dev/null || { echo "$(1) is missing: install $(2)." >&2; exit 1; }

.PHONY: help demo test compat lint docs tutorial servers stack stack-stop bench chaos ring fuzz autoscale tools constraints jdk

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{printf "make %-12s %s\n", $$1, $$2}'

demo: $(VENV)/.installed ## turn a generated log into sessions and a report, with no server
	@mkdir -p out/demo
	$(BIN)/python -m examples.traffic out/demo/access.log
	$(BIN)/streamgom sessions out/demo/access.log --skip-assets --pauses --collect path --to out/demo/sessions --overwrite
	$(BIN)/streamgom query out/demo/sessions --limit 5
	$(BIN)/streamgom report out/demo/sessions --to out/demo/report.html
	@echo "Open file://$(CURDIR)/out/demo/report.html"

test: $(VENV)/.developer ## run every test, or ARGS="tests/merge -x"
	@command -v java >/dev/null && command -v mvn >/dev/null || \
	  echo "Tests on local Kafka and Cassandra will skip: install a JDK 17 and Maven." >&2
	$(BIN)/pytest --numprocesses $(WORKERS) $(ARGS)

compat: jdk $(VENV)/.developer ## check that this code carries on what the release began
	$(BIN)/python -m tests.compat.release
	$(BIN)/pytest --numprocesses 2 tests/compat $(ARGS)

lint: $(VENV)/.developer ## check style, types and the layering of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.developer ## build the manual as a site in out/site, or ARGS=serve to read it
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs $(or $(ARGS),build)

tutorial: jdk $(VENV)/.developer ## check that docs/tutorial.md works as written
	$(BIN)/pytest tests/docs/tutorial.py

servers: jdk $(VENV)/.installed ## start Kafka and Cassandra alone, as the tutorial does
	$(BIN)/python -m tests.servers.stack servers

stack: jdk $(VENV)/.installed ## start Kafka, Cassandra and the service, and replay a log
	$(BIN)/python -m tests.servers.stack start

stack-stop: $(VENV)/.installed ## stop what `make stack` or `make servers` started
	$(BIN)/python -m tests.servers.stack stop

bench: $(VENV)/.developer ## time streamgom beside other engines, or ARGS="--help"
	$(BIN)/python -m benchmarks $(or $(ARGS),combined flows)

chaos: jdk $(VENV)/.developer ## kill workers and servers in a long run, then compare the rows
	$(BIN)/python -m tests.service.chaos $(ARGS)

ring: jdk $(VENV)/.developer ## check the routing of batches on three Cassandra nodes
	$(BIN)/pytest -s tests/sink/ring.py

fuzz: $(VENV)/.developer ## fuzz the decoders under AddressSanitizer
	$(call need,clang,clang (Debian: clang))
	$(INSTALL) --requirements pyproject.toml --extra fuzz
	$(BIN)/python -m fuzz $(ARGS)

autoscale: jdk $(VENV)/.developer ## let KEDA scale the manifests, and chart lag and replicas
	$(call need,unshare,util-linux (this target needs Linux))
	$(call need,ip,iproute2)
	$(BIN)/python -m tests.deploy.autoscale $(ARGS)

TOOLS := tools/bin/kube-apiserver debian/usr/bin/promtool emulators/azurite-blob emulators/fake-gcs-server
tools: $(addprefix $(CACHE)/,$(TOOLS)) ## fetch the other servers that tests use

constraints: $(BIN)/uv ## pin the newest versions of all dependencies
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --upgrade \
	  --no-header --no-annotate --output-file constraints.txt

jdk:
	$(call need,java,a JDK 17 (Debian: openjdk-17-jdk-headless))
	$(call need,mvn,Maven (Debian: maven))

$(BIN)/uv:
	$(call need,$(PYTHON),Python 3.11 or later)
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=/path/to/python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check uv

$(VENV)/.installed: pyproject.toml setup.py constraints.txt $(KERNELS) | $(BIN)/uv
	$(call need,$(firstword $(CC)),a C compiler (Debian: build-essential; macOS: xcode-select --install))
	@$(BIN)/python -c 'import os, sys, sysconfig; os.path.exists(sysconfig.get_path("include") + "/Python.h") or sys.exit("Python.h is missing: install the Python headers (Debian: python3-dev).")'
	$(INSTALL) --build-constraints constraints.txt --reinstall-package streamgom --editable .
	@touch $@

$(VENV)/.developer: $(VENV)/.installed
	$(INSTALL) --requirements pyproject.toml --extra dev
	@touch $@

$(CACHE)/tools/bin/kube-apiserver:
	$(call need,micromamba,micromamba; it fetches MinIO and Kubernetes from conda-forge)
	micromamba create --quiet --yes --prefix $(CACHE)/tools --channel conda-forge \
	  minio-server etcd kubernetes-server=1.34 kubernetes-client=1.34 docker-compose

# Unpacked, since installing the package would start a service. conda-forge's has no promtool.
$(CACHE)/debian/usr/bin/promtool:
	$(call need,apt-get,prometheus and promtool yourself and put them on PATH)
	mkdir -p $(CACHE)/debian
	cd $(CACHE)/debian && apt-get download prometheus && dpkg -x prometheus_*.deb . && rm prometheus_*.deb

$(CACHE)/emulators/azurite-blob:
	$(call need,npm,Node.js and npm; they run the emulator of Azure)
	npm install --silent --no-audit --no-fund --prefix $(@D) azurite@3.37.0
	ln -sf node_modules/.bin/azurite-blob $@

$(CACHE)/emulators/fake-gcs-server:
	$(call need,go,Go; it builds the emulator of GCS)
	GOBIN=$(@D) go install github.com/fsouza/fake-gcs-server@v1.56.1
