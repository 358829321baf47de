from backstory.doors.cli import main

main()
