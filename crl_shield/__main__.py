from crl_shield.cli.main import main

raise SystemExit(main())
