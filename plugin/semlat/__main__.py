from semlat.cli import main

main()
