"""A retry runs the whole task again, and skips the mail because its count is no longer 0."""

from services import Crm, Mail

crm, mail = Crm(redis_client), Mail(redis_client)


@app.task(bind=True, autoretry_for=[ConnectionError], max_retries=3, default_retry_delay=60)
def sign_up(self, address):
    if self.request.retries == 0:
        mail.send(address)
    crm.add(address)
