from spatialgan.cli import main

main()
