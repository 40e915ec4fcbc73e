from apetrap.cli import main

main()
