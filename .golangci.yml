version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nilerr
    - unconvert
    - unparam
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    # Imports point down: cmd, testnet, node, then gossip, store, aggregate and xai, then model.
    depguard:
      rules:
        testnet:
          files: ["${base-path}/testnet/**"]
          deny:
            - { pkg: consilium/cmd, desc: imports point down }
        node:
          files: ["${base-path}/node/**"]
          deny:
            - { pkg: consilium/cmd, desc: imports point down }
            - { pkg: consilium/testnet, desc: imports point down }
        tasks:
          files: ["$all", "!${base-path}/node/task/tasks/**", "!${base-path}/node/task/multilabel/**"] # which extends classify
          deny:
            - { pkg: consilium/node/task/cases, desc: ask tasks.For for the task }
            - { pkg: consilium/node/task/census, desc: ask tasks.For for the task }
            - { pkg: consilium/node/task/classify, desc: ask tasks.For for the task }
            - { pkg: consilium/node/task/external, desc: ask tasks.For for the task }
            - { pkg: consilium/node/task/multilabel, desc: ask tasks.For for the task }
            - { pkg: consilium/node/task/report, desc: ask tasks.For for the task }
        charter:
          files: ["${base-path}/node/charter/**", "!$test"]
          list-mode: lax
          allow: [consilium/aggregate, consilium/node/internal/tomlfile]
          deny:
            - { pkg: consilium/, desc: a charter is plain data and imports no model code }
        gossip:
          files: ["${base-path}/gossip/**"]
          list-mode: lax
          allow: [consilium/gossip]
          deny:
            - { pkg: consilium/, desc: gossip carries bytes and knows no model }
        store:
          files: ["${base-path}/store/**"]
          list-mode: lax
          allow: [consilium/store, consilium/model/floats]
          deny:
            - { pkg: consilium/, desc: store knows no network and no model }
        aggregate:
          files: ["${base-path}/aggregate/**"]
          list-mode: lax
          allow: [consilium/aggregate, consilium/model/floats]
          deny:
            - { pkg: consilium/, desc: aggregate is pure state machines }
        xai:
          files: ["${base-path}/xai/**"]
          list-mode: lax
          allow: [consilium/xai, consilium/model]
          deny:
            - { pkg: consilium/, desc: xai imports model only }
        model:
          files: ["${base-path}/model/**"]
          list-mode: lax
          allow: [consilium/model]
          deny:
            - { pkg: consilium/, desc: model imports nothing above it }

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
