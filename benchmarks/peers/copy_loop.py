"""A bare transactional copy loop: client, servers, source, target, seconds between commits."""

import sys
import time

client, servers, source, target, interval = sys.argv[1:]


def with_confluent():
    from confluent_kafka import Consumer, Producer

    reach = {"bootstrap.servers": servers}
    consumer = Consumer(
        reach | {"group.id": target, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    )
    producer = Producer(reach | {"transactional.id": target})
    producer.init_transactions()
    consumer.subscribe([source])
    while True:
        due, copied = time.monotonic() + float(interval), 0
        producer.begin_transaction()
        while (left := due - time.monotonic()) > 0 or not copied:
            for message in consumer.consume(10_000, max(min(left, 0.01), 0.001)):
                producer.produce(target, message.value(), message.key())
                copied += 1
        offsets = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        producer.commit_transaction()


def with_kafka_python():
    from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

    consumer = KafkaConsumer(
        source,
        bootstrap_servers=servers,
        group_id=target,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
    )
    producer = KafkaProducer(bootstrap_servers=servers, transactional_id=target, linger_ms=5)
    producer.init_transactions()
    while True:
        due, offsets = time.monotonic() + float(interval), {}
        producer.begin_transaction()
        while (left := due - time.monotonic()) > 0 or not offsets:
            for partition, records in consumer.poll(
                left * 1000 if left > 0 else 500, 10_000
            ).items():
                for record in records:
                    producer.send(target, record.value, record.key)
                offsets[partition] = OffsetAndMetadata(records[-1].offset + 1, "", -1)
        producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
        producer.commit_transaction()


with_confluent() if client == "confluent" else with_kafka_python()
