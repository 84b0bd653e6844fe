"""What the 2020, 2021 and 2022 editions hand to a submission, inside its process."""
