- id: sarekc-check
  name: sarekc check
  description: Report errors and warnings in the Sarek files that changed.
  entry: sarekc check
  language: python
  files: \.sarek$

- id: sarekc-fmt
  name: sarekc fmt
  description: Format the Sarek files that changed.
  entry: sarekc fmt
  language: python
  files: \.sarek$

# Give it the arguments of your build, FILEs included: a change to an imported file makes its importers' outputs stale.
- id: sarekc-build-check
  name: sarekc build --check
  description: Fail, with a diff, when generated files are not what the sources give.
  entry: sarekc build --check
  language: python
  pass_filenames: false
  always_run: true
