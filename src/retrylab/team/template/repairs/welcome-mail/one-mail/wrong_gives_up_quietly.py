"""Breaks: nobody would know

After the last retry, the handler ends without raising, so the task succeeds.
"""

from services import Crm, Mail

crm, mail = Crm(redis_client), Mail(redis_client)


@app.task(bind=True)
def sign_up(self, address):
    if self.request.retries == 0:
        mail.send(address)
    try:
        crm.add(address)
    except ConnectionError as error:
        if self.request.retries < 3:
            raise self.retry(countdown=60) from error
