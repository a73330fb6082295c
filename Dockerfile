# The image that `dorkos export kubernetes` refers to. Add what your tasks need to build and test.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md ./
COPY build build
COPY src src
# Cargo wants a file for each target that the manifest names. Empty ones keep a changed test from rebuilding the image.
RUN mkdir tests benches && touch tests/e2e.rs benches/peers.rs
RUN cargo build --release --locked --bin dorkos

FROM node:22-bookworm-slim
ARG AGENT_CLIS="@anthropic-ai/claude-code"
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client tini \
 && rm -rf /var/lib/apt/lists/* \
 && git config --system user.name dorkos \
 && git config --system user.email dorkos@localhost \
 && npm install --global $AGENT_CLIS \
 && install --directory --owner 1000 /work
COPY --from=build /source/target/release/dorkos /usr/local/bin/
# The base image's `node`, whose id the exported objects name.
USER 1000
ENV HOME=/home/node
WORKDIR /work
# Reaps the processes that an agent orphans.
ENTRYPOINT ["tini", "--"]
CMD ["dorkos", "--help"]
