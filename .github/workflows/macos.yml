# Builds quantgate on a Mac, and runs its unit tests and the gate, on the CPU and on Metal.
name: macOS
on: [push, pull_request]
permissions:
  contents: read

jobs:
  test:
    runs-on: macos-15
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: brew install bash boost cli11 coreutils eigen flock fmt google-benchmark googletest highway libcsv ninja nlohmann-json tomlplusplus
      - run: echo "$(brew --prefix coreutils)/libexec/gnubin" >>"$GITHUB_PATH"
      - run: cmake -B build -G Ninja -DCMAKE_UNITY_BUILD=ON && cmake --build build
      - run: scripts/install-llama current
      - run: ctest --test-dir build --output-on-failure
