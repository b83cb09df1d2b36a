format: jb-book
root: book/welcome
parts:
  - caption: Start here
    chapters:
      - file: book/quiz
      - file: book/setup
      - file: book/symptoms
  # The parts of course.toml go here.
  - caption: At work
    chapters:
      - file: book/your-project
      - file: book/production-settings
  - caption: Teaching
    chapters:
      - file: book/workshop
      - file: book/facilitator
      - file: book/hub
      - file: book/team
  - caption: Reference
    chapters:
      - file: book/cheat-sheet
      - file: book/review-checklist
      - file: book/audit
      - file: book/stacks
      - file: book/versions
      - file: book/lab
      - file: book/glossary
