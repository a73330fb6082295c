# The image that `dorkos export kubernetes` refers to. Add what your tasks need to build and test.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md ./
COPY src src
COPY benches benches
COPY tests tests
RUN cargo build --release --locked --bin dorkos

FROM node:22-bookworm-slim
ARG AGENT_CLIS="@anthropic-ai/claude-code"
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
 && rm -rf /var/lib/apt/lists/* \
 && npm install --global $AGENT_CLIS \
 && install --directory --owner 1000 /work
COPY --from=build /source/target/release/dorkos /usr/local/bin/
# The base image's `node`, whose id the exported objects name.
USER 1000
ENV HOME=/home/node
WORKDIR /work
CMD ["dorkos", "--help"]
