from nbpipeline.cli import main

main()
