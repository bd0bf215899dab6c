from noisebound.cli import main

raise SystemExit(main())
