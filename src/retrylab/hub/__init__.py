"""What only a JupyterHub needs: the facilitator's page, "Who is stuck?", and a team's edition."""

# Where a learner's server reports to. Nothing is noted or sent where this variable is not set.
INBOX = "RETRYLAB_HUB_INBOX"
# The folder of a team's edition, for the service and for docker/hub-user.sh.
COURSE = "RETRYLAB_COURSE"

NOTICE = (
    "This hub's admins have a page that shows your name, the lesson that you are in, when you last"
    " ran a cell, what you have solved and how many tries have failed since. It also counts your"
    " first answer to each prediction in the room's vote. It shows none of your code, though"
    " admins can open your server, as on any JupyterHub."
)
