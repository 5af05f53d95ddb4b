name: quantgate
description: Judges whether a pull request to llama.cpp makes any quant type worse.

inputs:
  before:
    description: The commit without the change. The default is the pull request's base, or the commit before a push's last.
    default: ""
  arguments:
    description: Further arguments of `quantgate compare`, split at spaces and line ends, but not within quotes.
    default: ""
  comment:
    description: Whether to put the report in one comment on the pull request.
    default: "true"
  compare:
    description: If false, quantgate is only put on the PATH, and $QUANTGATE_NIGHTLY names the nightly script.
    default: "true"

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
      if: inputs.compare == 'true'
      with:
        path: ${{ runner.temp }}/quantgate/cache
        key: quantgate-${{ steps.keys.outputs.machine }}-${{ github.sha }}
        restore-keys: quantgate-${{ steps.keys.outputs.machine }}-
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/integrations/github-action" install'
    - shell: bash
      if: inputs.compare == 'true'
      env:
        BEFORE: ${{ inputs.before }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/integrations/github-action" compare'
    - shell: bash
      if: ${{ !cancelled() && inputs.compare == 'true' && inputs.comment == 'true' && github.event.pull_request }}
      env:
        GH_TOKEN: ${{ github.token }}
        PULL: ${{ github.event.pull_request.number }}
      run: '"$GITHUB_ACTION_PATH/integrations/github-action" comment'
    - uses: actions/cache/save@v5
      if: ${{ !cancelled() && inputs.compare == 'true' }}
      with:
        path: ${{ runner.temp }}/quantgate/cache
        key: quantgate-${{ steps.keys.outputs.machine }}-${{ github.sha }}
