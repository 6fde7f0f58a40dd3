from ridgewise.cli import main

main()
