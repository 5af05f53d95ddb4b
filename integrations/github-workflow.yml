# A reusable workflow. Copy it to .github/workflows/quantgate.yml; docs/nightly.md shows the call.
name: quantgate

on:
  workflow_call:
    inputs:
      artifact:
        description: >-
          An artifact of your own job. It holds quantgate's .deb, and llama.tar: what
          `cmake --install` made of llama.cpp.
        type: string
        required: true
      suite:
        type: string
        default: nightly
      baseline:
        description: A baseline in your repository. Empty means the shipped one.
        type: string
        default: ""
      shards:
        description: The shards' numbers, from 1, as a JSON list.
        type: string
        default: "[1, 2, 3, 4]"
      runner:
        type: string
        default: ubuntu-latest

permissions:
  contents: read

env:
  SUITE: ${{ inputs.suite }}
  BASELINE: ${{ inputs.baseline || '/usr/share/quantgate/baselines' }}

jobs:
  measure:
    runs-on: ${{ inputs.runner }}
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(inputs.shards) }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v8
        with:
          name: ${{ inputs.artifact }}
          path: ${{ runner.temp }}/given
      - name: Install
        run: |
          sudo apt-get update
          sudo apt-get install -y "$RUNNER_TEMP"/given/quantgate*.deb python3-venv
          mkdir "$RUNNER_TEMP/llama"
          tar -xf "$RUNNER_TEMP/given/llama.tar" -C "$RUNNER_TEMP/llama"
      - name: Fetch the models and tasks
        if: inputs.suite == 'nightly' || inputs.suite == 'hub'
        run: |
          for model in distilgpt2 gpt2 smollm2-135m; do
            /usr/share/quantgate/scripts/fetch-model "$model"
          done
          /usr/share/quantgate/scripts/fetch-hellaswag
      - name: Measure
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        # A regression (status 1) is for the merged run to report.
        run: |
          quantgate check --build "$RUNNER_TEMP/llama" --suite "$SUITE" --baseline "$BASELINE" \
            --seed "$((GITHUB_RUN_NUMBER * 1000000))" --shard "$SHARD/$SHARDS" \
            --out "$RUNNER_TEMP/shard" || [ $? = 1 ]
      - uses: actions/upload-artifact@v7
        with:
          name: quantgate-shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shard
          overwrite: true

  judge:
    needs: measure
    if: ${{ !cancelled() }}
    runs-on: ${{ inputs.runner }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v8
        with:
          name: ${{ inputs.artifact }}
          path: ${{ runner.temp }}/given
      - uses: actions/download-artifact@v8
        with:
          pattern: quantgate-shard-*
          path: ${{ runner.temp }}/shards
      - name: Merge and judge
        run: |
          sudo apt-get update
          sudo apt-get install -y "$RUNNER_TEMP"/given/quantgate*.deb
          report=$RUNNER_TEMP/report
          mkdir "$report"
          mapfile -t shards < <(find "$RUNNER_TEMP/shards" -name run.csv -printf '%h\n')
          judge() { quantgate merge "${shards[@]}" --baseline "$BASELINE" "$@"; }
          judge --format junit >"$report/junit.xml" || true
          judge --format html >"$report/report.html" || true
          judge --format md --out "$report/run" >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: quantgate-report
          path: ${{ runner.temp }}/report
          overwrite: true
