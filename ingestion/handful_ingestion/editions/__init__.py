"""The 2020, 2021 and 2022 editions' ways of calling a submission, inside its process."""
