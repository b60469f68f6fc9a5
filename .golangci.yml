version: "2"

run:
  timeout: 10m
  build-tags: [duckdb_arrow] # the DuckDB example's real files

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - unconvert
    - wastedassign
  settings:
    errcheck:
      exclude-functions: # to a terminal, a buffer or an HTTP client that has gone
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    errorlint:
      errorf: false # %v keeps a cause out of the chain on purpose
    govet:
      enable: [nilness, unusedwrite, deepequalerrors, sortslice]
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # ST1005: errors start with the name of a Config field or a service.
      checks: [all, -QF*, -ST1000, -ST1003, -ST1005, -ST1016, -ST1020, -ST1021, -ST1022]
  exclusions:
    rules:
      - path: _test\.go
        linters: [errcheck]
        text: '\.(Close|Stop|Kill|Wait)` is not checked'

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
