name: quantgate
description: Judges whether a pull request to llama.cpp makes any quant type worse.

inputs:
  before:
    description: The commit without the change. The default is the pull request's base.
    default: ""
  arguments:
    description: Further arguments of `quantgate compare`, split at spaces.
    default: ""

runs:
  using: composite
  steps:
    - id: keys
      shell: bash
      run: '"$GITHUB_ACTION_PATH/integrations/github-action" keys >>"$GITHUB_OUTPUT"'
    - uses: actions/cache@v5
      with:
        path: ${{ runner.temp }}/quantgate/program
        key: quantgate-program-${{ steps.keys.outputs.program }}
    # A build for one CPU may not run on the next, so its features are part of the key.
    - uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/quantgate/cache
        key: quantgate-${{ steps.keys.outputs.machine }}-${{ github.sha }}
        restore-keys: quantgate-${{ steps.keys.outputs.machine }}-
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/integrations/github-action" install'
    - shell: bash
      env:
        BEFORE: ${{ inputs.before }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/integrations/github-action" compare'
    - uses: actions/cache/save@v5
      if: ${{ !cancelled() }}
      with:
        path: ${{ runner.temp }}/quantgate/cache
        key: quantgate-${{ steps.keys.outputs.machine }}-${{ github.sha }}
