from django.db import migrations, models
from django.db.models.functions import Now


class Migration(migrations.Migration):
    dependencies = [("pages", "0001_initial")]

    operations = [
        migrations.AddField("page", "created", models.DateTimeField(db_default=Now())),
        migrations.AddField("page", "resends", models.PositiveIntegerField(db_default=0)),
    ]
