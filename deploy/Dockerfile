# From the repository's root: docker build -f deploy/Dockerfile -t yarnq:0.1.0 .
FROM docker.io/library/rust:1.100 AS build
COPY . /source
RUN /source/deploy/build-static /yarnq

FROM scratch
COPY --from=build /yarnq /yarnq
USER 65532:65532
ENTRYPOINT ["/yarnq"]
