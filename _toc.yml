format: jb-book
root: book/index
parts:
  - caption: The thesis
    chapters:
      - file: book/chapters/robustness
      - file: book/chapters/class_preserving
      - file: book/chapters/risk_bounding
      - file: book/chapters/early_stopping
      - file: book/chapters/noise_tolerance
      - file: book/chapters/forward_vs_backward
  - caption: Beyond the thesis
    chapters:
      - file: book/chapters/label_confidence
      - file: book/chapters/comparison
  - caption: Reference
    chapters:
      - file: book/chapters/replications
      - file: book/chapters/errata
      - file: book/references
