format: jb-book
root: book/index
parts:
  - caption: The thesis
    chapters:
      - file: book/chapters/risk_bounding
  - caption: Reference
    chapters:
      - file: book/references
