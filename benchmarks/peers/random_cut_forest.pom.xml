<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of Random Cut Forest. Nothing is built from this file. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>anomaly-monitor</groupId>
  <artifactId>random-cut-forest-peer</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>software.amazon.randomcutforest</groupId>
      <artifactId>randomcutforest-core</artifactId>
      <version>4.4.0</version>
    </dependency>
  </dependencies>
</project>
