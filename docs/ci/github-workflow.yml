# Copy to .github/workflows/dorkos.yml, and set the repository variable DORKOS_GIT to where dorkos is cloned from.
# For a project in a subfolder, add `--dir FOLDER` to both dorkos commands.
name: dorkos
on: pull_request
permissions:
  contents: read
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      # This checks out the merge of the pull request, whose first parent is its base.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - run: cargo install --locked --git "$DORKOS_GIT" dorkos
        env:
          DORKOS_GIT: ${{ vars.DORKOS_GIT }}
      - run: dorkos validate --format github
      - name: Say what this changes
        if: ${{ !cancelled() }}
        run: dorkos plan --ref HEAD --from HEAD^ --format markdown >> "$GITHUB_STEP_SUMMARY"
