# Copy this to .github/workflows/ in the repository that holds your pipeline.config and your
# studies/nightly.toml.
name: nightly tuning

on:
  schedule:
    - cron: "30 1 * * *"
  workflow_dispatch:

concurrency: nightly-tuning

permissions:
  contents: read

jobs:
  search:
    # A verdict holds for the machine that measured it, so this is the one that trains. It has
    # autotune on its PATH, and keeps the study's history from night to night.
    runs-on: self-hosted
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v4

      - name: Search
        run: |
          history="$HOME/autotune-history/nightly"
          run="$history/$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"
          printf 'HISTORY=%s\nRUN=%s\n' "$history" "$run" >> "$GITHUB_ENV"
          autotune search --study studies/nightly.toml --history "$history" --out "$run"

      - name: Summarise the run
        if: ${{ !cancelled() }}
        run: |
          autotune report "$RUN"  # which also works after a crash
          cat "$RUN/report.md" >> "$GITHUB_STEP_SUMMARY"

      - name: Compare it with the nights before, and fail on a regression
        if: ${{ !cancelled() }}
        run: |
          autotune compare "$HISTORY" --out "$RUN" || status=$?
          cat "$RUN/comparison.md" >> "$GITHUB_STEP_SUMMARY"
          exit "${status:-0}"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            ${{ env.RUN }}/pipeline.config
            ${{ env.RUN }}/*.html
