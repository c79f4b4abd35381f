name: Publish
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
  packages: write
jobs:
  image-and-chart:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - name: Push the image, and a chart that names it
        env:
          TOKEN: ${{ secrets.GITHUB_TOKEN }}
        run: |
          version=${GITHUB_REF_NAME#v}
          owner=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}
          grep -qx "version = \"$version\"" Cargo.toml
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker build --file deploy/Dockerfile --tag "$owner/yarnq:$version" .
          docker push "$owner/yarnq:$version"
          sed -i -e '/No image is published/d' -e "s|repository: yarnq|repository: $owner/yarnq|" charts/yarnq/values.yaml
          helm package charts/yarnq --version "$version" --app-version "$version"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm push "yarnq-$version.tgz" "oci://$owner/charts"
